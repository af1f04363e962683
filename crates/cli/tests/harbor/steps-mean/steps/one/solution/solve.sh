#!/bin/bash
mkdir -p /var
echo one >>/var/steps
