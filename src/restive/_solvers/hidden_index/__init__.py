"""The Gittins index of hidden arms, between guaranteed bounds."""
