"""The report's plots. One drawing serves the page and the files saved for papers."""
