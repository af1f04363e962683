#!/bin/bash
echo $(($(cat count) + 1)) >count
