description: Does the task, with every tool.
