"""What runs the rules: parallel jobs, the fixpoint loop, arrangements and transitive closure."""
