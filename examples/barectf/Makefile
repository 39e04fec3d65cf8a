# Needs barectf 3.1 or later, and an installed libtracerelay that pkg-config can find.
CFLAGS ?= -O2 -Wall

sensor: sensor.c platform.c platform.h barectf.c metadata.inc
	$(CC) $(CFLAGS) $$(pkg-config --cflags tracerelay) -o $@ $(filter %.c,$^) \
		$$(pkg-config --libs tracerelay) -Wl,-rpath,$$(pkg-config --variable=libdir tracerelay)

barectf.c: config.yaml
	barectf generate config.yaml

# The metadata that barectf wrote, as the bytes of a C array.
metadata.inc: barectf.c
	od -An -v -tu1 metadata | sed 's/[0-9][0-9]*/&,/g' >$@

clean:
	rm -f sensor barectf.c barectf.h barectf-bitfield.h metadata metadata.inc

.PHONY: clean
