#!/bin/bash
mkdir -p /run
(sleep 1; touch /run/ready) &
exec "$@"
