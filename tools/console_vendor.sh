#!/bin/sh
# Copies Preact and htm, at the versions in package.json, from node_modules to the given folder.
set -eu
to=$1
mkdir -p "$to"

# The browser finds Preact by its path, since the content policy allows no inline import map.
copy() {
    sed -e 's|from"preact"|from"./preact.js"|' -e '/^\/\/# sourceMappingURL/d' \
        "node_modules/$1" > "$to/$2.js"
    echo "export $3 from \"$4\";" > "$to/$2.d.ts"
}

copy preact/dist/preact.mjs preact '*' preact
copy preact/hooks/dist/hooks.mjs hooks '*' preact/hooks
copy htm/dist/htm.mjs htm '{ default }' htm
cp node_modules/preact/LICENSE "$to/LICENSE.preact"
cp node_modules/htm/LICENSE "$to/LICENSE.htm"
