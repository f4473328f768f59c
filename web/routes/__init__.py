"""The request handlers. Each reads a form, calls a service or a flow, and renders a page or redirects."""
