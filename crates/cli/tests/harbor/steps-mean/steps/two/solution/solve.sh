#!/bin/bash
# The tests of the step before are gone.
[ -e /tests/test.sh ] || cat word.txt >>/var/steps
