"""Who uses the dashboard, and what they did: accounts, inspections and commands to nodes."""
