"""Show a ranking: words, tables, figures and the page. Only the preview needs JAX."""
