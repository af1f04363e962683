#!/bin/bash
python3 -c 'import urllib.request as web; assert web.urlopen("http://word_store:8000/answer").read() == b"hello\n"'
echo $(($? == 0)) >/logs/verifier/reward.txt
