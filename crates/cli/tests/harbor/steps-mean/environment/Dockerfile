FROM localhost/loopyard-test:1
WORKDIR /app
