"""From overrides to jobs, from jobs to packs, and from packs to trial folders."""
