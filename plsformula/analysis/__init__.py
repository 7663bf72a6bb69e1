"""What can be learnt by rerunning any procedure: held-out errors, stability and simulation."""
