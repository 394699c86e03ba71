"""The Label page: running a labeller and inspecting its result."""
