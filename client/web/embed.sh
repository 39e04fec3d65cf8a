#!/bin/sh
# Prints the C source of tr_web_assets.
# usage: embed.sh FILE...
set -eu

echo '#include "client/web/assets.h"'
number=0
for file; do
	number=$((number + 1))
	bytes=$(od -An -v -tu1 "$file")
	echo "static const uint8_t file${number}[] = {"
	echo "$bytes" | sed 's/[0-9][0-9]*/&,/g'
	echo "};"
done

echo 'const struct tr_web_asset tr_web_assets[] = {'
number=0
for file; do
	number=$((number + 1))
	echo "{ \"${file##*client/web/}\", { file$number, sizeof(file$number) } },"
done
echo '{ 0 } };'
