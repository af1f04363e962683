FROM localhost/loopyard-test:1
USER guest
WORKDIR /home/guest
