FROM localhost/loopyard-test:1
WORKDIR /app
RUN echo 0 >answer.txt
