"""R's formula language: from a formula's text and a table's rows to a plan.

1. ``tokens`` and ``parser`` read the text, ``specials`` takes out the groupings, and ``terms``
   expands the rest.
2. ``expressions`` turns each variable into the plan's operations. Its functions are those of
   ``operators``, ``functions``, ``stateful``, ``splines``, ``factors``, ``missing``, ``binning``.
3. What they need from the rows is computed by ``statistics``, ``levels``, ``counts`` and
   ``groups``. ``builder`` gathers those into rounds, each of which reads the rows once.
4. ``variables`` writes the plan's entries, and ``coding`` lays out the columns.
"""
