"""Overcooked: two cooks make onion soup, and the data comes from people."""
