"""R's formula language: from a formula's text and a table's rows to a plan.

``tokens`` and ``parser`` read the text, and ``terms`` expands it. ``expressions``, ``functions``
and ``factors`` turn each variable into the plan's operations, putting ``questions`` to the data
where they need to. ``draft`` gathers those into rounds, and ``coding`` lays out the columns.
"""
