#!/bin/bash
touch /first
sleep 60
touch /second
