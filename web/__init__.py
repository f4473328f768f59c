"""The review site, on which drafts are approved and campaigns are managed."""
