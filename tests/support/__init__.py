"""Processes and raw clients, written without Ferrule so that they can judge its wire."""
