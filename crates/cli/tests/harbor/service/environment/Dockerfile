FROM localhost/loopyard-test:1
WORKDIR /app
COPY . .
ENTRYPOINT ["bash", "/app/start.sh"]
