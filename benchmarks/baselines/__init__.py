"""What a team would write instead. Each is a program whose one argument is its job, in JSON."""
