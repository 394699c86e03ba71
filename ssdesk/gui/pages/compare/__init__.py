"""The Compare page: studies over tables, methods and label budgets."""
