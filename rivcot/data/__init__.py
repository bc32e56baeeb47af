"""Building a dataset folder, and inspecting one."""
