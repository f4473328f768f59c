"""Profiles how each customer shops: the 36 components of Mizuno et al., Appendix B."""
