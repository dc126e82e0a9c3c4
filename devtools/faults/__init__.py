"""Runs real jobs under real faults. A round is one job, one fault and a judgement, all drawn from a seed."""
