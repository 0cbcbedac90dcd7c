"""R's formula language: from a formula's text and a table's rows to a plan.

``tokens`` and ``parser`` read the text, and ``terms`` expands it. ``expressions`` turns each
variable into the plan's operations, with ``operators``, ``functions``, ``factors`` and ``learnt``,
putting ``questions`` to the data where it needs to. ``draft`` gathers those into rounds,
``variables`` writes the plan's entries, and ``coding`` lays out the columns.
"""
