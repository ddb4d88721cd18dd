"""The first stage: rolls by table in, rolls by gambler out."""
