"""From a query and a catalogue to the fragments that sites run. It needs no Spark or network."""
