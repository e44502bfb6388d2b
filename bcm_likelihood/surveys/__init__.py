"""From settings to a data set: users' own files, or a mock of a survey."""
