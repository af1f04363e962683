FROM localhost/loopyard-test:1
WORKDIR /app
RUN mkdir --mode 1777 /tmp && echo 0 >answer.txt
