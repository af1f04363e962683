#!/bin/bash
python3 -c 'import urllib.request as web; web.urlretrieve("http://word_store:8000/word", "/shared/answer")'
