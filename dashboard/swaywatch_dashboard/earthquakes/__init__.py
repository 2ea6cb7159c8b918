"""From the events of many nodes to one earthquake, and what it did to each building."""
