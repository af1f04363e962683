#!/bin/bash
echo two >word.txt
