"""Everything that Tillwise writes: tables, run folders, campaigns, locks and clean-up. No Prefect."""
