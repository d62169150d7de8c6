"""Why an answer holds, and why it does not."""
