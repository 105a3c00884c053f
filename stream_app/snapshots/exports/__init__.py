"""A snapshot written for other tools: rules, DOT, SVG and SQL."""
