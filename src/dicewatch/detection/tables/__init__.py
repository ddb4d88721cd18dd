"""Evidence by table, over everybody who throws there, and whom it clears."""
