#!/bin/bash
cat /proc/net/dev >devices
