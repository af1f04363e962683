#!/bin/bash
id -un >"$FILE"
cat /root/note >copied
echo "$HOME $SHARED" >seen
