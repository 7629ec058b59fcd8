# ODIS's name for updet.
extends: updet
name: updet
