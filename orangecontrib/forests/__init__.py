"""Random forests and boosted trees for Orange."""
