# UPDeT-l: the agents' values are summed.
extends: updet
mixer: sum
