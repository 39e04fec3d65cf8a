"""Recording the traffic of LTTng producers, and playing it to a relay. See docs/testing.md."""
