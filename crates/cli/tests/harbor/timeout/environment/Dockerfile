FROM localhost/loopyard-test:1
