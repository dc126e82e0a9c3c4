"""What a good engineer writes by hand for the same work: tuned, parallel, and verifying nothing."""
