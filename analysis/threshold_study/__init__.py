"""Scores customers, and finds the score above which a contact is profitable: Mizuno et al., sections 1 to 4."""
