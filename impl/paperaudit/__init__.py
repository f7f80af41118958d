"""The audit harness: it turns a spec of claims and their pytest checks into an HTML report.

The data flows through these modules:

1. `spec` loads the TOML files, whose schema is in `claims`.
2. `plugin` registers `runner`, which runs the checks and gives each an `evidence.Evidence`, and
   `reporter`, which collects their outcomes.
3. `verdicts` derives each claim's verdict. The result is an `Audit`, whose schema is in `records`.
4. `publish` merges it into the published audit, `store` writes it, and `report` renders it.
"""
