"""Reading of Automatic Identification System (AIS) reports, and matching of their vessels with radar targets."""
